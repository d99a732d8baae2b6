// Holds what the tests send to GitHub's published descriptions, and what the bot sends too.
import { createRequire } from "node:module";

const require = createRequire(`${process.env.SDK_FOLDER}/`);
const rest = require("@octokit/openapi/generated/api.github.com.json");
const Ajv = require("ajv");

const resolve = (document, it) =>
  it?.$ref ? resolve(document, it.$ref.split("/").slice(1).reduce((part, name) => part[name], document)) : it;

/** Throws unless the schema names each field of the value, with its type. A field may be left out. */
function check(document, reference, value, where) {
  const schema = resolve(document, reference);
  if (value === null && schema.nullable) return;
  const choices = schema.oneOf ?? schema.anyOf;
  if (choices && !schema.properties) {
    const fits = (choice) => {
      try {
        check(document, choice, value, where);
        return true;
      } catch {
        return false;
      }
    };
    if (choices.some(fits)) return;
    throw new Error(`${where} fits none of its forms`);
  }
  const parts = [schema, ...(schema.allOf ?? []).map((part) => resolve(document, part))];
  const type = value === null ? "null" : Array.isArray(value) ? "array" : Number.isInteger(value) ? "integer" : typeof value;
  if (!parts.some((part) => [part.type].flat().includes(type))) throw new Error(`${where} cannot be of type ${type}`);
  if (schema.enum && !schema.enum.includes(value)) throw new Error(`${where} cannot be ${value}`);
  if (type === "array") for (const item of value) check(document, schema.items, item, `${where}[]`);
  for (const [name, field] of type === "object" ? Object.entries(value) : []) {
    const described = parts.map((part) => part.properties?.[name]).find(Boolean);
    if (!described) throw new Error(`${where} has no field ${name}`);
    check(document, described, field, `${where}.${name}`);
  }
}

export function checkEvent(name, event) {
  const hooks = require("@octokit/openapi-webhooks/generated/api.github.com.json");
  const hook = hooks.webhooks[`${name}-${event.action}`.replaceAll("_", "-")];
  check(hooks, hook.post.requestBody.content["application/json"].schema, event, name);
}

/** `template` is the operation's path, as the description spells it. */
export function checkCall(method, template, query, body, status, answer) {
  const operation = rest.paths[template][method.toLowerCase()];
  const parameters = operation.parameters.map((it) => resolve(rest, it).name);
  for (const name of query.keys()) if (!parameters.includes(name)) throw new Error(`${template} has no ${name}`);
  if (operation.requestBody) {
    const { schema } = operation.requestBody.content["application/json"];
    const ajv = new Ajv({ strict: false, validateFormats: false });
    if (!ajv.validate(schema, body)) throw new Error(`${template}: ${ajv.errorsText()}`);
    check(rest, schema, body, template);
  }
  const response = resolve(rest, operation.responses[status]);
  if (!response) throw new Error(`${template} never answers ${status}`);
  if (status < 300) check(rest, response.content["application/json"].schema, answer, `the answer of ${template}`);
}

export function checkQuery(query) {
  const { buildSchema, parse, validate } = require("graphql");
  const text = require("node:fs").readFileSync(`${process.env.SDK_FOLDER}/node_modules/@octokit/graphql-schema/schema.graphql`);
  checkQuery.schema ??= buildSchema(`${text}`, { assumeValid: true });
  const [error] = validate(checkQuery.schema, parse(query));
  if (error) throw error;
}
