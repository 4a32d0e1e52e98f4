"""`repopilot gc`: what the data folder and Docker hold that nothing needs any more."""
