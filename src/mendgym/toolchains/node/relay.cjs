// Fetch packages for a package manager in the sandbox. This runs on the host, and alone has the user's credentials.
//
// It reads one line of JSON, listens on the sockets `http`, `https` and `git` in its folder, and prints the registry
// settings for the sandbox. It ends when its input closes. Any request may come from a stranger's code, so:
// - Registries go by made-up names, since a real address may hold a token.
// - Another address is fetched only if it is a public code host's, or a manifest or lock file names it.
// - Only archives and packages' metadata are passed on, so no page that shows a token can be read.
"use strict";

const { execFile, spawn } = require("child_process");
const fs = require("fs");
const http = require("http");
const { createRequire } = require("module");
const net = require("net");
const path = require("path");
const readline = require("readline");
const { promisify } = require("util");

const CODE_HOST = /^((codeload\.)?github\.com|gitlab\.com|bitbucket\.org|(classic|repo)\.yarnpkg\.com)$/;
const SOME_REGISTRY = /^https?:\/\/registry\.[^/@]+\//;
const ADDRESS = /(?:[a-z+]{3,12}:\/\/|git@)[^\s"'#,}\\]+/g;
const GIT_ADDRESS = /^((https?|(git\+)?ssh|git|file):\/\/|git@)/;
const MANIFESTS = ["package.json", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml"];

class Refusal extends Error {
  statusCode = 403;
}

const withoutLogins = (text) => text.replace(/(?<=:\/\/)[^/\s"]+@/g, "");

// Package managers spell one address in many ways. This leaves its host and path.
const placeOf = (address) =>
  address
    .replace(/^(git@|[a-z+]+:\/\/([\w.%:~-]*@)?)/, "")
    .replace(/:(?!\d+\/)\/?/, "/")
    .replace(/(\.git)?\/?:?$/, "");

const isArchive = (body) => body.toString("hex", 0, 2) === "1f8b" || body.toString("latin1", 257, 262) === "ustar";

function isMetadata(text) {
  try {
    const about = JSON.parse(text);
    return Boolean(about.versions || about.dist);
  } catch {
    return false;
  }
}

async function git(...argv) {
  return (await promisify(execFile)("git", argv, { maxBuffer: 1 << 28 })).stdout;
}

class Relay {
  named = new Map(); // each address as it was written, by its place
  mirrors = new Map();
  registries = new Map(); // each real address, by its made-up one
  settings = {};

  constructor(job, fetch, options) {
    Object.assign(this, { job, fetch, options });
    for (const key of ["registry", ...Object.keys(options).filter((key) => /^@.*:registry$/.test(key))]) {
      this.settings[key] = `https://registry-${this.registries.size}.invalid/`;
      this.registries.set(this.settings[key], options[key].replace(/\/?$/, "/"));
    }
    job.manifests.forEach((text) => this.noteAddresses(text));
    this.namedByProject = new Set(this.named.keys());
  }

  noteAddresses(text) {
    for (const [address] of text.matchAll(ADDRESS)) this.named.set(placeOf(address), address);
  }

  requireAllowed(address) {
    const place = placeOf(address);
    if (!CODE_HOST.test(place.split("/")[0]) && !this.named.has(place)) {
      throw new Refusal("no manifest or lock file names this address");
    }
  }

  withMadeUpNames(text) {
    const longestFirst = [...this.registries].sort(([, a], [, b]) => b.length - a.length);
    let renamed = withoutLogins(text);
    for (const [madeUp, real] of longestFirst) renamed = renamed.split(withoutLogins(real)).join(madeUp);
    return renamed;
  }

  hasLogin(address) {
    const { token, auth, cert } = this.fetch.getAuth(address, this.options);
    return Boolean(token || auth || cert);
  }

  async download(address, headers) {
    // A lock file names its author's registry. Unless the user has credentials for that one, their own stands in.
    const renamed = this.withMadeUpNames(address);
    const url = new URL(this.hasLogin(renamed) ? renamed : renamed.replace(SOME_REGISTRY, this.settings.registry));
    const registry = this.registries.get(`${url.origin}/`);
    if (!registry) this.requireAllowed(url.href);
    const written = this.named.get(placeOf(url.href)); // which may have a login of the project's own
    const elsewhere = /^https?:\/\/[^/]*@/.test(written) ? written : url.href;
    const real = registry ? registry + url.pathname.slice(1) + url.search : elsewhere;
    const answer = await this.fetch(real, { ...this.options, headers: { accept: headers.accept || "*/*" } });
    const body = await answer.buffer();
    const isPublic = CODE_HOST.test(url.host) && !this.hasLogin(real);
    if (isPublic || isArchive(body)) return body;
    if (!(registry && isMetadata(body.toString()))) throw new Refusal("the answer is not a package");
    const text = this.withMadeUpNames(body.toString());
    this.noteAddresses(text.split(url.origin).join("")); // but not the registry's own, which are many
    return Buffer.from(text);
  }

  async serveHttp(scheme, request, response) {
    const address = `${scheme}://${request.headers.host}${request.url}`;
    try {
      if (!["GET", "HEAD"].includes(request.method)) throw new Refusal("nothing may be sent");
      const body = await this.download(address, request.headers);
      const type = body[0] === "{".charCodeAt(0) ? "application/json" : "application/octet-stream";
      response.writeHead(200, { "content-type": type, "content-length": body.length }).end(body);
    } catch (error) {
      console.error(`${address}: ${error instanceof Refusal ? error.message : error.code || error.message}`);
      // The fetch has had its retries, so this is a status that the package manager does not retry.
      response.writeHead(error.statusCode < 500 ? error.statusCode : 424).end();
    }
  }

  // A bare copy, in which nothing is checked out or run.
  async mirror(address) {
    if (!GIT_ADDRESS.test(address)) throw new Refusal("this is no address of a repository");
    if (address.startsWith("file:") && !this.namedByProject.has(placeOf(address))) {
      throw new Refusal("only the project itself may name a repository on this machine");
    }
    this.requireAllowed(address);
    const folder = path.join(this.job.scratch, String(this.mirrors.size));
    await git("clone", "--quiet", "--bare", "--", address, folder);
    const history = await git("-C", folder, "log", "--all", "-p", "--no-textconv", "--format=", "--", ...MANIFESTS);
    if (address.startsWith("file:") && !history) throw new Refusal("this repository holds no package");
    this.noteAddresses(history);
    return folder;
  }

  // The first line is a repository's address. The rest is git's own protocol for reading it.
  async serveGit(socket, line) {
    const address = line.toString().trim();
    try {
      if (!this.mirrors.has(address)) this.mirrors.set(address, this.mirror(address));
      const argv = ["-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack", await this.mirrors.get(address)];
      const reader = spawn("git", argv, { stdio: ["pipe", "pipe", "ignore"] });
      socket.pipe(reader.stdin.on("error", () => {}));
      reader.stdout.pipe(socket);
    } catch (error) {
      console.error(`${address}: ${error.stderr || error.message}`);
      socket.destroy();
    }
  }
}

async function main(job) {
  // npm's own code knows all the ways in which registries, credentials, proxies and certificates can be set.
  const ofNpm = createRequire(job.npm);
  const { config } = new (ofNpm("../lib/npm.js"))();
  await config.load();
  const options = { ...config.flat, cache: job.cache };
  const relay = new Relay(job, ofNpm("npm-registry-fetch"), options);
  const servers = {
    http: http.createServer((...exchange) => relay.serveHttp("http", ...exchange)),
    https: http.createServer((...exchange) => relay.serveHttp("https", ...exchange)),
    git: net.createServer({ allowHalfOpen: true }, (socket) => {
      socket.on("error", () => {}).once("data", (line) => relay.serveGit(socket.pause(), line));
    }),
  };
  process.chdir(job.sockets); // a socket's whole path may be too long
  for (const [name, server] of Object.entries(servers)) {
    server.keepAliveTimeout = 0;
    await new Promise((listening) => server.listen({ path: name }, listening));
    fs.chmodSync(name, 0o666);
  }
  process.chdir(job.scratch); // git must not start in a folder that the sandbox can write to
  console.log(JSON.stringify(relay.settings));
}

readline
  .createInterface({ input: process.stdin })
  .once("line", (line) => main(JSON.parse(line)))
  .once("close", () => process.exit());
