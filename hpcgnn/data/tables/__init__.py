"""From a user's node and edge tables to a graph."""
