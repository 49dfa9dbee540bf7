"""A client for servers that stream OpenAI chat completions. It does not import torch."""
