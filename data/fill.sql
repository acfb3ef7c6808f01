INSERT INTO cities FROM read_csv('cities.csv');

-- Stored in the order they are searched, which keeps a search fast as they grow.
INSERT INTO flights FROM read_csv('flights.csv') ORDER BY origin, destination;
INSERT INTO hotels  FROM read_csv('hotels.csv')  ORDER BY city;
