"""Run scheduling: dispatcher, worker, executor and periodic maintenance."""
