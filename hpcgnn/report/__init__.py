"""Tables from a store. Nothing else is read, so a report needs neither data nor a cluster."""
