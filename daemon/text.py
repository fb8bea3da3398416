"""Keeping other people's text harmless."""


def printable(text: str) -> str:
    """File names and reasons may hold bytes that no database takes, or that steer a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else "?" for character in text)
