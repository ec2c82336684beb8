// Research through OpenAI's SDK (npm install openai). Run research.sh first: it makes the collection `examples`.
import { setTimeout } from "node:timers/promises";
import OpenAI from "openai";

const client = new OpenAI({
  baseURL: `${process.env.CITEWELL_URL ?? "http://127.0.0.1:8000"}/v1`,
  apiKey: process.env.CITEWELL_KEY ?? "none",
});

let response = await client.responses.create({
  model: "o3-deep-research",
  input: "How long does the Aldermoor ferry take?",
  tools: [{ type: "file_search", vector_store_ids: ["examples"] }], // or { type: "web_search" }
  background: true,
});
while (["queued", "in_progress"].includes(response.status)) {
  await setTimeout(500);
  response = await client.responses.retrieve(response.id);
}
if (response.status !== "completed") throw new Error(response.error?.message ?? response.status);

console.log(response.output_text);
const characters = [...response.output_text]; // offsets count code points
for (const { start_index, end_index, url } of response.output.at(-1).content[0].annotations) {
  console.log(characters.slice(start_index, end_index).join(""), url);
}
