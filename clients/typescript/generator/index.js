// Reads an OpenAPI document and writes its types. clients/generate.py runs it.

import { text } from "node:stream/consumers";
import openapiTS, { astToString } from "openapi-typescript";
import ts from "typescript";

const document = JSON.parse(await text(process.stdin));
const date = ts.factory.createTypeReferenceNode("Date");
document.components.schemas.Time.oneOf.push({ type: "string", format: "js-date" });

const nodes = await openapiTS(document, {
  rootTypes: true,
  rootTypesNoSchemaPrefix: true,
  defaultNonNullable: false,
  emptyObjectsUnknown: true,
  transform: (schema) => (schema.format === "js-date" ? date : undefined),
});
process.stdout.write(astToString(nodes));
