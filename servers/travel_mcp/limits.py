"""Every limit that the services enforce."""

REQUEST_BYTES = 1024 * 1024
TEXT_LENGTH = 200  # characters in one argument, or in one cell of a loaded table
QUANTITY = 100  # seats or rooms in one booking
PAGE_ROWS = 50  # rows in one reply
OPEN_SESSIONS = 10_000
IDLE_SECONDS = 8 * 60 * 60  # how long a session, or a question put to the user, waits
CACHED_PAGES = 512
