"""What each rule runs: `probesweep job RULE LAUNCH KEY`."""
