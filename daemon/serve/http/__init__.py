"""The HTTP transport: connections, request bodies, authentication and errors."""
