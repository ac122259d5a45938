package main

// rows are in the order of the report. Those with the same JVMs are neighbours, so that one warm-up serves them all.
var rows = []row{
	// Sends.
	singleSends1KiB,
	singleSends128B,
	batchedSendsRow,
	javaClientRow,
	latencyRow,

	// Consuming.
	drainRow,
	leasesRow,
	qmqRow,

	// Features and sizes. Transactions come last, since RocketMQ goes on checking them.
	bodiesRow,
	filtersRow,
	lookupsRow,
	clientsRow,
	timersRow,
	retriesRow,
	transactionsRow,

	// Scale and resources.
	replicasRow,
	followerRow,
	scaleRow,
	resourcesRow,

	// Monitoring.
	catRow,
	catWideRow,
	floodRow,

	// Other interfaces.
	httpRow,
	commandsRow,

	// Promises.
	isolationRow,
	delaysRow,
}
