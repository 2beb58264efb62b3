"""The server's Prometheus metrics. None is labelled by call, so their number stays fixed."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

calls = Gauge("erc_calls", "Calls held now", registry=REGISTRY)
subscribers = Gauge("erc_subscribers", "Open event subscriptions", registry=REGISTRY)
queue_depth = Gauge("erc_queue_depth", "Utterances waiting or being scored", registry=REGISTRY)
mqtt_connected = Gauge("erc_mqtt_connected", "1 while the broker is connected", registry=REGISTRY)
delay = Histogram(
    "erc_turn_delay_seconds",
    "From the arrival of the audio that closes a turn to its event",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 10),
    registry=REGISTRY,
)
events = Counter("erc_events", "Events published", ["type"], registry=REGISTRY)
refused_calls = Counter("erc_refused_calls", "Calls refused", ["reason"], registry=REGISTRY)
lost_events = Counter("erc_lost_events", "Events dropped for slow readers", registry=REGISTRY)
webhooks = Counter("erc_webhooks", "Webhook deliveries", ["result"], registry=REGISTRY)
store_backlog = Gauge("erc_store_backlog", "Events waiting to be stored", registry=REGISTRY)
store_failing = Gauge("erc_store_failing", "1 while the store cannot be written", registry=REGISTRY)
store_lost_events = Counter("erc_store_lost_events", "Events never stored", registry=REGISTRY)
store_lost_calls = Counter(
    "erc_store_lost_calls", "Calls whose end was never stored", registry=REGISTRY
)
lost_audio = Counter("erc_lost_audio_seconds", "Audio lost before analysis", registry=REGISTRY)
skipped_partials = Counter("erc_skipped_partials", "Partials dropped under load", registry=REGISTRY)
words_enabled = Gauge("erc_words_enabled", "1 if spoken words are scored", registry=REGISTRY)
transcripts = Counter("erc_transcripts", "Turns that were transcribed", registry=REGISTRY)
skipped_transcripts = Counter(
    "erc_skipped_transcripts", "Turns whose words were skipped under load", registry=REGISTRY
)
