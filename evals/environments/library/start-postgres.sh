#!/bin/sh -e
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
initdb --pgdata "$HOME/database" --username library --auth trust --no-sync
pg_ctl start --pgdata "$HOME/database" --wait --options "-F -k $HOME"
