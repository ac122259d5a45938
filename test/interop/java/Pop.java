import java.lang.reflect.Proxy;
import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageExt;

/** Calls what only the 5.x client has, by reflection, since the driver is also built against 4.9. */
final class Pop {
    static void leaveBalancingToBroker(DefaultMQPushConsumer consumer) throws Exception {
        consumer.getClass().getMethod("setClientRebalance", boolean.class).invoke(consumer, false);
    }

    static void ackAsBatch(DefaultMQPushConsumer consumer, List<MessageExt> messages) {
        try {
            var factory = consumer.getDefaultMQPushConsumerImpl().getmQClientFactory();
            var api = factory.getMQClientAPIImpl();
            var callbackType = Class.forName("org.apache.rocketmq.client.consumer.AckCallback");
            var callback = Proxy.newProxyInstance(callbackType.getClassLoader(), new Class<?>[] {callbackType}, (self, method, args) -> null);
            var first = messages.get(0);
            api.getClass().getMethod("batchAckMessageAsync", String.class, long.class, callbackType, String.class, String.class, List.class)
                .invoke(api, factory.findBrokerAddressInPublish(first.getBrokerName()), Clients.TIMEOUT_MILLIS, callback, first.getTopic(),
                    consumer.getConsumerGroup(), messages.stream().map(message -> message.getProperty("POP_CK")).toList());
        } catch (ReflectiveOperationException failure) {
            throw new IllegalStateException(failure);
        }
    }

    private Pop() {}
}
