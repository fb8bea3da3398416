"""Text for messages."""


def printable(text: str) -> str:
    """File names and reasons may hold bytes that no database takes, or that steer a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else "?" for character in text)


def amount(size: float) -> str:
    """Bytes, as people read them."""
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
