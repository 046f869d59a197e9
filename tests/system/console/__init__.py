"""The console, as the program embeds it, in real browsers."""
