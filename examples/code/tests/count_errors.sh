set -e
printf 'GET /500 200\nGET / 502\n' > /tmp/other.txt
test "$(bash count_errors.sh logs/access.txt)" = 2
test "$(bash count_errors.sh /tmp/other.txt)" = 1
