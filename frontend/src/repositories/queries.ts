// What several pages ask about repositories. Every key starts alike, so one change refreshes them all.
import { useQuery } from "@tanstack/react-query";
import { answer, api, byId, queries, useRequest, type Api } from "../api/client";

export const refreshRepositories = () => queries.invalidateQueries({ queryKey: ["repositories"] });

export const useRepositories = () =>
  useQuery({
    queryKey: ["repositories"],
    async queryFn() {
      const all: Api["RepositoryView"][] = [];
      for (let offset: number | null = 0; offset !== null;) {
        const query: { offset: number; limit: number } = { offset, limit: 200 };
        const page = await answer(api.GET("/api/repositories", { params: { query } }));
        all.push(...page.items);
        offset = page.next_offset;
      }
      return all;
    },
    refetchInterval: (query) => (query.state.data?.some((it) => it.operation) ? 2000 : false),
  });

export const useRepository = (id: string) =>
  useQuery({ queryKey: ["repositories", id], queryFn: () => answer(api.GET("/api/repositories/{id}", byId(id))) });

export function useReadiness(id: string | undefined, provider?: Api["ModelChoice"]["provider"], model?: string) {
  const params = { path: { id: id ?? "" }, query: { provider, model } };
  return useQuery({
    queryKey: ["repositories", id, "readiness", provider, model],
    queryFn: () => answer(api.GET("/api/repositories/{id}/readiness", { params })),
    enabled: id !== undefined,
  });
}

export const useEnvironment = (id: string | undefined) =>
  useQuery({
    queryKey: ["repositories", id, "environment"],
    queryFn: () => answer(api.GET("/api/repositories/{id}/environment", byId(id ?? ""))),
    enabled: id !== undefined,
  });

export const useIndexing = (onIndexed?: (id: string) => void) =>
  useRequest(
    (path: string) => answer(api.POST("/api/repositories", { body: { path } })),
    ({ id }) => refreshRepositories().then(() => onIndexed?.(id)),
  );

export const lastRepository = () => localStorage.getItem("repository");

export function rememberRepository(id: string | undefined) {
  if (id) localStorage.setItem("repository", id);
}
