"""The samples that training draws on: replay buffers, labelled sets and caches."""
