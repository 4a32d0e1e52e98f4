// A run kept up to date, and the requests that move it on.
import { useIsMutating, useMutation, useQuery } from "@tanstack/react-query";
import { createContext, use, useEffect, useRef, useState } from "react";
import { useLocation } from "wouter";
import { answer, api, byId, queries, type Api } from "../api/client";
import { onReconnect } from "../api/connection";
import { useEvents } from "../api/useEvents";
import { heldDiff, type Run } from "./steps";

/** What a click on this run's main button would stand for. */
const decision = (run: Run) => run.pending?.hash ?? heldDiff(run)?.sha256;

export function useLiveRun(id: string) {
  const queryKey = ["run", id];
  const query = useQuery({ queryKey, queryFn: () => answer(api.GET("/api/tasks/{id}", byId(id))), gcTime: 0 });
  const [news, setNews] = useState<Api["TaskNews"]>();
  const heard = useRef("");
  useEvents<Api["TaskNews"]>(query.data ? `/api/tasks/${query.data.id}/events?follow=true` : null, (next) => {
    setNews((old) => {
      const last = old?.trace.at(-1)?.id ?? 0;
      return { ...next, trace: [...(old?.trace ?? []), ...next.trace.filter((event) => event.id > last)] };
    });
    const state = [next.task.status, next.task.stage, next.task.stopping].join();
    if (next.trace.length > 0 || state !== heard.current) void queries.invalidateQueries({ queryKey });
    heard.current = state;
  });

  // What a reviewer is deciding on never changes under them: a newer state waits until they ask for it.
  const [run, show] = useState<Run>();
  const latest = query.data;
  const overtaken = !!run && !!latest && decision(run) !== undefined && decision(run) !== decision(latest);
  if (latest !== run && !overtaken) show(latest);
  const acting = useIsMutating() > 0;

  return {
    query,
    run,
    trace: news?.trace ?? [],
    progress: news?.task.progress ?? null,
    queued: news?.queued ?? false,
    newer: overtaken && !acting ? latest : undefined,
    accept(next: Run) {
      queries.setQueryData(queryKey, next);
      show(next);
      void queries.invalidateQueries({ queryKey });
    },
  };
}

export const RunContext = createContext<(ReturnType<typeof useLiveRun> & { run: Run }) | null>(null);

export const useRun = () => use(RunContext)!;

/** A request about the run. Once it is taken, the page follows the run to wherever it goes. */
export function useAction(request: (run: Run) => Parameters<typeof answer<Run>>[0], onDone?: () => void) {
  const { run, accept } = useRun();
  const [, navigate] = useLocation();
  const action = useMutation({
    mutationFn: () => answer(request(run)),
    onSuccess(next) {
      onDone?.();
      accept(next);
      navigate(`/runs/${next.id}`, { replace: true });
      // The button that had the focus is gone.
      document.getElementById("main")?.focus({ preventScroll: true });
      scrollTo(0, 0);
    },
    onError: () => void queries.invalidateQueries({ queryKey: ["run"] }),
  });
  // "The server does not answer" must not outlast the server's return.
  useEffect(() => onReconnect(action.reset), [action.reset]);
  return { error: action.error, busy: action.isPending, send: () => action.mutate() };
}
