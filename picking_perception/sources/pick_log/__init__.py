"""The pick log as a recording, and the format that its writer shares."""
