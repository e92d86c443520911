module readers/pprof

go 1.26.0

require github.com/google/pprof v0.0.0-20261118010117-084b33a85f63
