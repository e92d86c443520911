# Prints weft's man page, from the --help of the executable that the variable `weft` names and of each of its commands.
# With a wide margin in ARGP_HELP_FMT, each paragraph and each option is one line.

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    return "\\&" text
}

function trimmed(text) {
    sub(/^ +/, "", text)
    return text
}

function example(line,    gap) {
    line = trimmed(line)
    gap = index(line, "  ")
    print gap ? ".TP" : ".PP"
    print ".B \"" roff_quoted(gap ? substr(line, 1, gap - 1) : line) "\""
    if (gap)
        print roff(trimmed(substr(line, gap)))
}

function roff_quoted(text) {
    text = roff(text)
    gsub(/"/, "\\(dq", text)
    return text
}

function option(line) {
    line = trimmed(line)
    match(line, /^(-., )?[^ ]+/)
    print ".TP\n.B \"" roff_quoted(substr(line, 1, RLENGTH)) "\"\n" roff(trimmed(substr(line, RLENGTH + 1)))
}

function command(name,    help, line) {
    print ".SH \"WEFT " toupper(name) "\""
    help = weft " " name " --help"
    while ((help | getline line) > 0) {
        if (line == "" || line ~ /^Mandatory or optional/)
            continue
        if (sub(/^Usage: /, "", line))
            print ".B \"" roff_quoted(line) "\""
        else if (line ~ /^  weft /)
            example(line)
        else if (line ~ /^  +-/)
            option(line)
        else if (line ~ /^ [^ ].*:$/)
            print ".SS \"" roff_quoted(substr(line, 2, length(line) - 2)) "\""
        else
            print ".PP\n" roff(trimmed(line))
    }
    if (close(help))
        exit 1
}

BEGIN {
    ask = weft " --version"
    ask | getline version
    print ".TH WEFT 1 \"\" \"" version "\" \"User Commands\"\n.nh\n.ad l"
    print ".SH NAME\nweft \\- profile Linux hosts that run JVMs"
    print ".SH SYNOPSIS\n.B weft\n.I COMMAND\n.RI [ OPTION ...]\n.SH DESCRIPTION"
    ask = weft " --help"
    while ((ask | getline line) > 0) {
        if (line ~ /^  weft /) {
            example(line)
        } else if (line ~ /^  [a-z]/) {
            split(line, words)
            commands[++count] = words[1]
            example("weft " words[1] "  " substr(line, length(words[1]) + 3))
        } else if (line == "Commands:") {
            print ".SS Commands"
        } else if (line != "") {
            print ".PP\n" roff(line)
        }
    }
    if (!count)
        exit 1
    for (i = 1; i <= count; i++)
        command(commands[i])
    print ".SH \"EXIT STATUS\"\n0 on success, 1 on failure, and 2 if the arguments are not understood."
    print "With a COMMAND,\n.B weft record\nexits with that command's status."
    print ".SH FILES\n.TP\n.I /var/lib/weft\nThe daemon's repository."
    print ".TP\n.I /etc/default/weft\nThe options of the systemd unit, weft.service."
    print ".TP\n.IR /var/cache/weft \", \" ~/.cache/weft\nThe agent, for the JVMs that a recorded COMMAND starts."
    print ".SH \"SEE ALSO\"\n.BR jfr (1),\n.BR perf (1)"
}
