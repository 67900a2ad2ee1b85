"""Loopback servers that loop an encoded clip in real time: HTTP, and RTSP by MediaMTX."""

import base64
import contextlib
import itertools
import json
import socket
import subprocess
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av

USER, PASSWORD = "viewer", "s3cretPassw0rd"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def write_clip(path, images, rate):
    """Encode as a camera does: H.264 without B-frames, with a keyframe every 2 s."""
    with av.open(str(path), "w") as output:
        options = {"preset": "veryfast", "tune": "zerolatency", "g": str(2 * rate)}
        stream = output.add_stream("libx264", rate, options)
        for number, image in enumerate(images):
            if not number:
                stream.codec_context.width, stream.codec_context.height = image.size
            output.mux(stream.encode(av.VideoFrame.from_image(image)))
        output.mux(stream.encode())
    return path


def play_clip(clip, output, origin, stop):
    """Remux the output of `write_clip`, as if it had been looping since the time `origin`."""
    with av.open(str(clip)) as source:
        template = source.streams.video[0]
        rate, stream = (
            round(float(template.average_rate)),
            output.add_stream_from_template(template),
        )
        packets = [(bytes(p), p.is_keyframe) for p in source.demux(template) if p.size]
    first = int((time.monotonic() - origin) * rate)
    for number in itertools.count(first):
        if stop.wait(origin + number / rate - time.monotonic()):
            return
        content, is_keyframe = packets[number % len(packets)]
        packet = av.Packet(content)
        packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, rate), is_keyframe
        packet.pts = packet.dts = number - first
        output.mux(packet)


class HttpStreamServer(ThreadingHTTPServer):
    """Sends `clip` from its start to each client as MPEG-TS, behind basic authentication."""

    def __init__(self, clip):
        super().__init__(("127.0.0.1", 0), _StreamHandler)
        self.clip, self.disconnect = clip, threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def get_url(self, path):
        return f"http://{USER}:{PASSWORD}@{self.address}/{path}"

    def disconnect_clients(self):
        previous, self.disconnect = self.disconnect, threading.Event()
        previous.set()

    def server_close(self):
        self.disconnect_clients()
        self.shutdown()
        super().server_close()


class _StreamHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        is_authorized = self.headers["Authorization"] == expected
        self.send_response(200 if is_authorized else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.end_headers()
        if is_authorized:
            with (
                contextlib.suppress(OSError, av.FFmpegError),
                av.open(self.wfile, "w", "mpegts", options={"flush_packets": "1"}) as output,
            ):
                play_clip(self.server.clip, output, time.monotonic(), self.server.disconnect)

    def log_message(self, *_):
        pass


class RtspServer:
    """MediaMTX, with a publisher of `clip` on each path. `origins` has the clip's start by path."""

    def __init__(self, program, directory, clip, origins):
        self.address = f"127.0.0.1:{find_free_port()}"
        self._program, self._clip, self._origins = program, clip, origins
        self._config = directory / "mediamtx.yml"
        permissions = [{"action": "publish"}, {"action": "read"}]
        config = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "error",
            "rtspAddress": self.address,
            "rtspTransports": ["tcp"],
            "authInternalUsers": [{"user": USER, "pass": PASSWORD, "permissions": permissions}],
            "paths": {path: {} for path in origins},
        }
        self._config.write_text(json.dumps(config))

    def get_url(self, path):
        return f"rtsp://{USER}:{PASSWORD}@{self.address}/{path}"

    def start(self):
        self._process = subprocess.Popen([self._program, self._config], cwd=self._config.parent)
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._publish, args=(p,)) for p in self._origins]
        for thread in self._threads:
            thread.start()

    def stop(self):
        self._stop.set()
        self._process.kill()
        self._process.wait()
        for thread in self._threads:
            thread.join()

    def _publish(self, path):
        while not self._stop.wait(0.1):
            with (
                contextlib.suppress(OSError, av.FFmpegError),
                av.open(self.get_url(path), "w", "rtsp", options={"rtsp_transport": "tcp"}) as out,
            ):
                play_clip(self._clip, out, self._origins[path], self._stop)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
