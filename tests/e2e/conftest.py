import signal

# nohup and background jobs leave these ignored, which weft and the JVMs that the tests start would inherit and honour.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)
