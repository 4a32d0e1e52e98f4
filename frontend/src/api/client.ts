// The typed client. Every type here is generated from the server's OpenAPI document.
import { QueryClient } from "@tanstack/react-query";
import createClient from "openapi-fetch";
import { onReconnect, setConnection } from "./connection";
import type { components, paths } from "./schema";

export type Api = components["schemas"];

export const api = createClient<paths>();

export const queries = new QueryClient({
  // The server is usually on this machine, so the browser's idea of being offline says nothing about it.
  defaultOptions: { queries: { retry: false, networkMode: "always" }, mutations: { networkMode: "always" } },
});
onReconnect(() => void queries.invalidateQueries());

export const byId = (id: string) => ({ params: { path: { id } } });

/** The body of a good answer. Anything else is thrown with a message for the user. */
export async function answer<Body>(
  request: Promise<{ data?: Body; error?: Api["Problem"]; response: Response }>,
): Promise<Body> {
  const { data, error, response } = await request.catch(() => {
    setConnection("offline");
    throw new Error("The server does not answer. Try again once it is back.");
  });
  if (response.status === 401) setConnection("locked");
  if (data === undefined) throw new Error(error?.error ?? `The server answered with status ${response.status}.`);
  return data;
}
