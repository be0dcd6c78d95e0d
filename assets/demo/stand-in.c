/* Stands in for a daemon in the demo: takes any arguments, and holds MEGABYTES of memory and a PORT if asked. */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *volatile memory;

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
