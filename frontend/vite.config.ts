import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [react()],
  build: {
    outDir: "../backend/repopilot/api/static",
    emptyOutDir: true,
    rolldownOptions: { input: ["index.html", "docs.html"] },
    // Swagger UI is large, and only /docs loads it.
    chunkSizeWarningLimit: 2000,
    reportCompressedSize: false,
  },
  test: { environment: "happy-dom", include: ["src/**/*.test.{ts,tsx}"], globals: true },
});
