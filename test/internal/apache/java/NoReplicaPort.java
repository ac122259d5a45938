import org.apache.rocketmq.store.ha.DefaultHAService;

/**
 * Leaves the broker's replication port closed. No setting keeps that port on
 * loopback, and a lone broker has no use for it.
 */
public final class NoReplicaPort extends DefaultHAService {
    @Override
    public void start() {}
}
