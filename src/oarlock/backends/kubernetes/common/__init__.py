"""What the client and the driver share. The driver's pod gets these files, so they use the standard library only."""
