// A file's SHA-256, by which the service knows an image. Browsers withhold their own from pages on plain http.

const CHUNK_BYTES = 2 ** 20;
const BLOCK_BYTES = 64;

const primes = [];
for (let number = 2; primes.length < 64; number++) if (primes.every((prime) => number % prime)) primes.push(number);
const fractionBits = (root) => (root % 1) * 2 ** 32;
const INITIAL = Int32Array.from(primes.slice(0, 8), (prime) => fractionBits(Math.sqrt(prime)));
const ROUND_CONSTANTS = Int32Array.from(primes, (prime) => fractionBits(Math.cbrt(prime)));

const rotated = (word, bits) => (word >>> bits) | (word << (32 - bits));

// The names are those of FIPS 180-4, section 6.2.2.
function absorb(hash, bytes) {
  const blocks = new DataView(bytes.buffer);
  const w = new Int32Array(64);
  for (let start = 0; start < bytes.length; start += BLOCK_BYTES) {
    for (let t = 0; t < 16; t++) w[t] = blocks.getInt32(start + 4 * t);
    for (let t = 16; t < 64; t++) {
      const sigma0 = rotated(w[t - 15], 7) ^ rotated(w[t - 15], 18) ^ (w[t - 15] >>> 3);
      const sigma1 = rotated(w[t - 2], 17) ^ rotated(w[t - 2], 19) ^ (w[t - 2] >>> 10);
      w[t] = sigma1 + w[t - 7] + sigma0 + w[t - 16];
    }
    let [a, b, c, d, e, f, g, h] = hash;
    for (let t = 0; t < 64; t++) {
      const t1 =
        h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) + ((e & f) ^ (~e & g)) + ROUND_CONSTANTS[t] + w[t];
      const t2 = (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g;
      g = f;
      f = e;
      e = (d + t1) | 0;
      d = c;
      c = b;
      b = a;
      a = (t1 + t2) | 0;
    }
    [a, b, c, d, e, f, g, h].forEach((word, index) => (hash[index] += word));
  }
}

// A one, zeros, and the file's length in bits, which together fill the last block.
function padding(size) {
  const bytes = new Uint8Array(BLOCK_BYTES - ((size + 8) % BLOCK_BYTES) + 8);
  bytes[0] = 0x80;
  new DataView(bytes.buffer).setBigUint64(bytes.length - 8, BigInt(size) * 8n);
  return bytes;
}

export async function sha256(file) {
  const hash = INITIAL.slice();
  const padded = new Blob([file, padding(file.size)]);
  for (let start = 0; start < padded.size; start += CHUNK_BYTES) {
    absorb(hash, new Uint8Array(await padded.slice(start, start + CHUNK_BYTES).arrayBuffer()));
  }
  return Array.from(hash, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}
