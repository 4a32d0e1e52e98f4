// The package's index would also bundle Node's `path` and a preset that /docs does not use.
declare module "swagger-ui-dist/swagger-ui-bundle.js" {
  export { SwaggerUIBundle as default } from "swagger-ui-dist";
}
