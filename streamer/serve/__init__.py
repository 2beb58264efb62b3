"""The asyncio shell around calls: sockets, subscribers, MQTT and metrics."""
