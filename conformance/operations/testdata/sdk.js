// Produces and subscribes with the CloudEvents SDK for JavaScript. See sdk_test.go.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { CloudEvent, HTTP } from "cloudevents";

/** @param {string} url @param {{name: string, contentType: string, data: string}[]} payloads */
async function produce(url, payloads) {
  for (const { name, contentType, data: encoded } of payloads) {
    const bytes = Buffer.from(encoded, "base64");
    const data = name === "json" ? JSON.parse(bytes.toString()) : name === "text" ? bytes.toString() : bytes;
    for (const mode of /** @type {const} */ (["binary", "structured"])) {
      const { headers, body } = HTTP[mode](new CloudEvent({ id: `javascript-${mode}-${name}`, source: "/sdk", type: "sdk.test", tenant: "acme", datacontenttype: contentType, data }));
      const response = await fetch(url, { method: "POST", headers: /** @type {Record<string, string>} */ (headers), body: /** @type {string} */ (body) });
      if (response.status !== 202) throw new Error(await response.text());
    }
  }
}

/** @param {string} address */
function subscribe(address) {
  const { hostname, port } = new URL(`http://${address}`);
  createServer(async (request, response) => {
    const bytes = await buffer(request);
    const binary = request.headers["content-type"] === "application/octet-stream";
    for (const { id, tenant, data } of [HTTP.toEvent({ headers: request.headers, body: binary ? bytes : bytes.toString() })].flat()) {
      const raw = ArrayBuffer.isView(data) ? Buffer.from(/** @type {Uint8Array} */ (data)) : Buffer.from(typeof data === "string" ? data : JSON.stringify(data));
      console.log(JSON.stringify({ path: request.url, id, tenant, data: raw.toString("base64") }));
    }
    response.writeHead(202).end();
  }).listen(Number(port), hostname);
}

const [command, target = "", payloads = ""] = process.argv.slice(2);
if (command === "produce") await produce(target, JSON.parse(payloads));
else subscribe(target);
