# Detailed balance with no flow network, for spaces in which every state may stop.
name: modified_db
