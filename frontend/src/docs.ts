// /docs: Swagger UI, bundled so that it works offline.
import SwaggerUI from "swagger-ui-dist/swagger-ui-bundle.js";
import "swagger-ui-dist/swagger-ui.css";

SwaggerUI({ url: "/openapi.json", dom_id: "#root", validatorUrl: null, defaultModelsExpandDepth: 0 });
