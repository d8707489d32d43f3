"""Run `mendgym solve --agent` on the example tasks with no model: a local server gives replies written in advance.

The commands, the workspace and the checks are real. Usage: python scripted_agent.py RUN
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MEDIAN = "python -c 'from stats import median; print(median([1, 2, 3, 4]), median([1, 2, 3]))'"
RETRY = "python -c 'from retry import retry; print(retry(lambda: open(\"absent\")))'"
MEDIAN_FIX = """\
--- a/stats.py
+++ b/stats.py
@@
-    return ordered[middle]
+    if len(ordered) % 2:
+        return ordered[middle]
+    return mean(ordered[middle - 1 : middle + 1])
"""
RETRY_FIX = "sed -i 's/^\\( *\\)time.sleep/\\1if attempt + 1 == attempts:\\n\\1    raise\\n&/' retry.py"
REPLIES = {
    "`median(": [
        f"First I read the code, and see it fail.\n```bash\ncat stats.py; {MEDIAN}\n```",
        f"An even count has two middle values.\n```diff\n{MEDIAN_FIX}```\n```bash\n{MEDIAN}\n```",
        "Both cases are right now.\n```bash\nsubmit\n```",
    ],
    "`retry`": [
        f"First I read the code, and see it fail.\n```bash\ncat retry.py; {RETRY}\n```",
        f"The last error is swallowed.\n```bash\n{RETRY_FIX}\ngit diff; {RETRY}\n```",
        "It raises now.\n```bash\nsubmit\n```",
    ],
}


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        replies = next(replies for words, replies in REPLIES.items() if words in messages[0]["content"])
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": replies[len(messages) // 2]}}]}).encode())

    def log_message(self, *arguments: object) -> None:
        pass


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        solve = [sys.executable, "-m", "mendgym", "solve", str(Path(__file__).with_name("tasks.jsonl"))]
        model = ["--base-url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "scripted"]
        agent = ["--agent", "--protocol", "text", "--no-test-generation", "--concurrency", "1"]
        sys.exit(subprocess.call([*solve, *model, *agent, "-o", sys.argv[1], "--overwrite"]))
