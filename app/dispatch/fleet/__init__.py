"""Jobs on many machines, through PostgreSQL and Procrastinate. Imported only when there is a database URL."""
