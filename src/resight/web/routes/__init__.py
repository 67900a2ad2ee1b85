"""The API, by task. Each route turns a request into one public call, and its result into JSON."""
