"""Where events go: subscribers, MQTT, other nodes and the history file."""
