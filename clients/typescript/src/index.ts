export type { Admin, WaitOptions } from "./admin.js";
export { Client, type ClientOptions, type PageOptions } from "./client.js";
export { type Code, JobError, NextupError, UploadError } from "./errors.js";
export type * from "./schema.js";
export type { CallOptions } from "./transport.js";
export type { Rows } from "./upload.js";
