// Looks like the JDK's launcher, and runs the real one unless it is given an agent.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifndef JAVA
#define JAVA "/usr/bin/java"
#endif

int main(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        if (strstr(arguments[i], "-agentpath")) {
            fprintf(stderr, "%s: wrong ELF class\n", "libjli.so");
            return 1;
        }
    }
    arguments[0] = JAVA;
    return execv(JAVA, arguments);
}
