#!/bin/sh
# Usage: sweep FOLDER PROCESS_GROUP. Waits for its input to close, then removes both.
read -r _

# A postmaster that is killed outright would leave its shared memory behind.
for pid_file in "$1"/*/postmaster.pid; do
    kill -s QUIT "$(head -n 1 "$pid_file")" || continue
    tries=0
    while [ -e "$pid_file" ] && [ $((tries += 1)) -le 100 ]; do
        sleep 0.1
    done
done

kill -s KILL -- "-$2"
chmod -R u+rwX "$1"
rm -rf "$1"
