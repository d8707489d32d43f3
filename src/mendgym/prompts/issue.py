"""The wording that asks for a patch. `{issue}` and `{files}` are left to fill in."""

TEMPLATE = """\
Fix this issue.

<issue>
{issue}
</issue>

{files}
Reply with one unified diff, without the line numbers of the listing. For example:

```diff
--- a/path/to/file.py
+++ b/path/to/file.py
@@ -7,3 +7,3 @@
 def area(r):
-    a = pi * r
+    a = pi * r * r
     return a
```
"""
