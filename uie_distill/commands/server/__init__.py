"""The HTTP server of `serve`. It speaks the protocol of PaddleNLP's SimpleServer."""
