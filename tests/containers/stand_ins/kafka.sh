set -e
# KAFKA_NODE_ID=1 becomes node.id=1.
env | awk -F= '/^KAFKA_/ { name = tolower(substr($1, 7)); gsub("_", ".", name); print name "=" $2 }' > /server.properties
set -- java -Xmx512m -XX:TieredStopAtLevel=1 -cp '/jars/*'
"$@" kafka.tools.StorageTool format --ignore-formatted --cluster-id AAAAAAAAAAAAAAAAc2VuZA --config /server.properties
exec "$@" kafka.Kafka /server.properties
