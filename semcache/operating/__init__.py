"""Running a cache for a team: switches, counts of the whole service, and looking inside."""
