CREATE TABLE cities (
    name        VARCHAR PRIMARY KEY,  -- in Italian, as the other tables spell it
    other_names VARCHAR[] NOT NULL DEFAULT []
);

CREATE TABLE flights (
    id          VARCHAR PRIMARY KEY,
    origin      VARCHAR NOT NULL,
    destination VARCHAR NOT NULL,
    class       VARCHAR NOT NULL,
    seats       INTEGER NOT NULL CHECK (seats >= 0),
    price       DECIMAL(9, 2) NOT NULL CHECK (price >= 0)  -- euros a seat
);

CREATE TABLE hotels (
    id    VARCHAR PRIMARY KEY,
    name  VARCHAR NOT NULL,
    city  VARCHAR NOT NULL,
    stars INTEGER NOT NULL CHECK (stars BETWEEN 1 AND 5),
    rooms INTEGER NOT NULL CHECK (rooms >= 0),
    price DECIMAL(9, 2) NOT NULL CHECK (price >= 0)  -- euros a room, for one night
);

-- Lets a later release recognise this file.
CREATE TABLE format AS SELECT 1 AS version;
