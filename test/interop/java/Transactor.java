import java.util.List;
import java.util.function.BiFunction;
import org.apache.rocketmq.client.producer.LocalTransactionState;
import org.apache.rocketmq.client.producer.TransactionListener;
import org.apache.rocketmq.client.producer.TransactionMQProducer;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** A producer whose every send is a transaction. */
final class Transactor extends Producer {
    /** The decider is told whether the broker has asked. */
    Transactor(Options options, BiFunction<Messages.Content, Boolean, String> decider) throws Exception {
        super(options, listening(options, decider));
    }

    private static TransactionMQProducer listening(Options options, BiFunction<Messages.Content, Boolean, String> decider) {
        var producer = new TransactionMQProducer(options.groupName(), options.security().hook());
        producer.setTransactionListener(new TransactionListener() {
            @Override
            public LocalTransactionState executeLocalTransaction(Message message, Object argument) {
                return LocalTransactionState.valueOf(decider.apply(Messages.Content.of(message), false));
            }

            @Override
            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return LocalTransactionState.valueOf(decider.apply(Messages.Content.of(message), true));
            }
        });
        return producer;
    }

    @Override
    Messages.Receipt send(String mode, List<Messages.Content> contents) throws Exception {
        if (!mode.equals("sync") || contents.size() != 1) {
            throw new UnsupportedOperationException("a transaction is one synchronous message");
        }
        return confirmed(producer.sendMessageInTransaction(contents.get(0).toMessage(), null));
    }
}
