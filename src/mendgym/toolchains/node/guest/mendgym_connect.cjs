// Loaded into every Node process of an installation, which has no network. Each connection goes to the host's relay
// instead, in plain text. Run as a program, this stands in for ssh, so that git reaches the relay too.
"use strict";

const net = require("net");
const tls = require("tls");

const socketOf = (name) => `${process.env.MENDGYM_RELAY}/${name}`;

function redirectConnections() {
  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...given) {
    const options = given.flat();
    if (!(options[0]?.port || Number(options[0]))) return connect.apply(this, given);
    return connect.call(this, { path: socketOf("http") }, options.find((option) => typeof option === "function"));
  };
  tls.connect = (...given) => {
    const socket = Object.assign(net.connect({ path: socketOf("https") }), { encrypted: true, authorized: true });
    socket.once("secureConnect", given.find((option) => typeof option === "function") || (() => {}));
    return socket.once("connect", () => socket.emit("secureConnect"));
  };
}

// git gives a host, and then a command such as: git-upload-pack '/https://example.com/library.git'
function actAsSsh() {
  const socket = net.connect({ path: socketOf("git") });
  socket.write(`${process.argv[3].match(/^git-upload-pack '\/(.*)'$/)[1]}\n`);
  socket.once("data", () => process.stdin.pipe(socket));
  socket.on("close", () => process.stdin.destroy()).pipe(process.stdout);
}

if (require.main === module) actAsSsh();
else redirectConnections();
