"""Live sources: cameras and MQTT topics, read into the store while the daemon runs."""
