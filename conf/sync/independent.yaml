# Agents share nothing but the replay buffers on buffer ranks.
name: independent
