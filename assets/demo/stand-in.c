/* This program stands in for each daemon of the demo, such as java and mongod. assets/demo/up compiles it, and the demo's story
 * copies it to each daemon's path. The program ignores its arguments, so it can be given the real daemon's command line.
 */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The pointer is volatile, so that the compiler keeps the allocation. */
char *volatile memory;

/* main listens on $PORT and fills $MEGABYTES of memory, if those variables are set, and then sleeps for ever. */
int main(void) {
    const char *port = getenv("PORT"), *megabytes = getenv("MEGABYTES");
    if (port) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(port))};
        int server = socket(AF_INET, SOCK_STREAM, 0);
        if (bind(server, (struct sockaddr *)&address, sizeof address) == 0) listen(server, 8);
    }
    if (megabytes) {
        size_t size = (size_t)atoi(megabytes) << 20;
        memory = memset(malloc(size), 1, size);
    }
    for (;;) pause();
}
